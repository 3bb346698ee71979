"""The types of an imported file's values, and the error that names what is wrong with one."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, TypeVar

from django.conf import settings
from django.utils import timezone
from django.utils.translation import gettext as _
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from django_aiui.chat.requests import Clean
from django_aiui.values import clean_text

M = TypeVar("M", bound=BaseModel)

EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)


class NotImported(Exception):
    """Its text names the cause. Nothing of the file has been stored."""


def _plausible(moment: datetime) -> datetime:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    # A session from the future would stay at the top of the list, and never be pruned.
    if not EARLIEST <= moment <= datetime.now(UTC) + timedelta(days=1):
        raise ValueError(_("this time is in the future, or before 1970"))
    return moment if settings.USE_TZ else timezone.make_naive(moment)


Text = Annotated[str, Clean]
Name = Annotated[str, Field(max_length=200), Clean]
Platform = Annotated[str, Field(max_length=30), Clean]
Number = Annotated[int, Field(ge=1, lt=2**31)]
Time = Annotated[datetime, AfterValidator(_plausible)]


def checked(shape: type[M], data: Any, at: str = "") -> M:
    """`data` as `shape`. `at` is where in the file it is."""
    try:
        return shape.model_validate(data)
    except ValidationError as failure:
        first = failure.errors(include_url=False)[0]
    place = at + "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in first["loc"])
    cause = _("This must be an object.") if first["type"] == "model_type" else first["msg"]
    raise NotImported(clean_text(f"{place.lstrip('.')}: {cause}")[:500])
