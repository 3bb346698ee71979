from django.db import connection
from django.http import JsonResponse
from django.urls import path
from office import hooks, tools

from django_aiui import apost_message, arun_agent, run_agent


def state(request):
    pool = connection.pool.get_stats() if getattr(connection, "pool", None) else None
    return JsonResponse({"heard": hooks.heard, "arrived": tools.arrived, "pool": pool})


async def open_gate(request, gate):
    (hooks.slow_receivers_may_end if gate == "receivers" else tools.gates[gate]).set()
    return JsonResponse({})


def ask(request):
    reply = run_agent(user=request.user, **request.GET.dict())
    return JsonResponse({"content": reply.content})


async def ask_async(request):
    reply = await arun_agent(user=request.user, **request.GET.dict())
    return JsonResponse({"content": reply.content})


async def post(request):
    await apost_message(user=request.user, **request.GET.dict())
    return JsonResponse({})


urlpatterns = [
    path("post", post),
    path("state", state),
    path("open/<gate>", open_gate),
    path("ask", ask),
    path("ask-async", ask_async),
]
