from django_aiui.media import limits
from tests.transfer.chats import import_document


def test_an_imported_result_over_the_limit_is_shortened_and_kept_whole(alice, tmp_path):
    result = "a line\n" * (limits.RESULT_BYTES // 5)
    reply = {"role": "assistant", "content": "", "toolCalls": [{"name": "dump", "result": result}]}
    document = {"id": "big", "created_at": "2025-01-01T10:00:00", "messages": [reply]}
    import_document(alice.user, document, tmp_path)
    [call] = alice.history("big")[0]["toolCalls"]
    assert len(call["result"]) < 2 * limits.SHORTENED_BYTES
    assert alice.get(call["full_url"]).text == result
