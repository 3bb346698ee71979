from django.db.models import Q

from django_aiui.chat.conversation.sessions import containing


def saying(word: str) -> Q:
    return containing("content", word)
