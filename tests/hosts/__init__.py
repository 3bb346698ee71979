"""django-aiui as other projects install it, outside this checkout."""
