import json

import pytest
from helpers import inspect, put, refused


def chat(text, call, ending="stop"):
    calls = [{"type": "function", "function": {"name": "f", "arguments": json.dumps(call)}}]
    message = {"content": text, "tool_calls": calls if call else None}
    body = {"model": "m", "choices": [{"message": message, "finish_reason": ending}]}
    return {"response": {"status_code": 200, "body": body}}


def responses(text, call, ending="completed"):
    output = [{"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]}]
    output += [{"type": "message", "content": [{"type": "output_text", "text": text}]}]
    output += [{"type": "function_call", "arguments": json.dumps(call)}] if call else []
    body = {"status": ending, "output": output, "text": {"format": {"type": "text"}}}
    return {"response": {"status_code": 200, "body": body}}


def anthropic(text, call, ending="end_turn"):
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]
    content += [{"type": "tool_use", "name": "f", "input": call}] if call else []
    return {"result": {"type": "succeeded", "message": {"content": content, "stop_reason": ending}}}


def gemini(text, call, ending="STOP"):
    parts = [{"text": "Hm.", "thought": True}, {"text": text[:2]}, {"text": text[2:]}]
    parts += [{"functionCall": {"name": "f", "args": call}}] if call else []
    return {"response": {"candidates": [{"content": {"parts": parts}, "finishReason": ending}]}}


def converse(text, call, ending="end_turn"):
    content = [{"text": text}] + ([{"toolUse": {"name": "f", "input": call}}] if call else [])
    return {"modelOutput": {"output": {"message": {"content": content}}, "stopReason": ending}}


def titan(text, call, ending="FINISH"):
    return {"modelOutput": {"results": [{"outputText": text, "completionReason": ending}]}}


def llama(text, call, ending="stop"):
    return {"modelOutput": {"generation": text, "stop_reason": ending}}


def saved(*records):
    lines = (json.dumps({"custom_id": f"r{n}"} | record) for n, record in enumerate(records))
    return put("batch.jsonl", "\n".join(lines))


def sets(*records):
    return list(inspect(saved(*records))["candidates"].values())


@pytest.mark.parametrize(
    ("service", "ending"),
    [
        (chat, "length"),
        (chat, "content_filter"),
        (responses, "incomplete"),
        (anthropic, "max_tokens"),
        (anthropic, "refusal"),
        (gemini, "MAX_TOKENS"),
        (gemini, "SAFETY"),
        (converse, "max_tokens"),
        (titan, "LENGTH"),
        (llama, "length"),
    ],
)
def test_an_unfinished_reply_is_no_answer(service, ending):
    replies = [service("It is a", None, ending), service("oak", None), service("elm", None)]
    assert sets(*replies) == [[], ["oak"], ["elm"]]


@pytest.mark.parametrize("service", [chat, responses, anthropic, gemini, converse])
def test_the_answer_is_the_tool_call_and_not_the_words_around_it(service):
    calls = [service("Let me see.", {"tree": tree}) for tree in ("oak", "elm", "oak")]
    spoken = [service("I need a sharper photo.", None), service("elm", None)]
    assert sets(*calls, *spoken) == [["oak"], ["elm"], ["oak"], [], ["elm"]]


def test_a_failed_request_is_no_answer():
    replies = [chat("oak", None), chat("elm", None)]
    replies[0]["response"]["status_code"], replies[1]["response"]["status_code"] = 200.0, 500
    assert sets(*replies) == [["oak"], []]


def test_a_call_that_was_cut_off_is_no_answer():
    calls = [anthropic("", {"tree": "oak"}), anthropic("", {"tree": "e"}, "max_tokens")]
    assert sets(*calls) == [["oak"], []]


def test_two_calls_in_one_reply_are_one_answer():
    reply = anthropic("", {"tree": "oak"})
    reply["result"]["message"]["content"].append({"type": "tool_use", "input": {"tree": "elm"}})
    assert inspect(saved(reply))["votes"] == {"r0": {"elm": 0.5, "oak": 0.5}}


def test_a_batch_of_single_tokens_needs_its_classes_named():
    path = saved(*(chat(text, None, "length") for text in ("yes", "no", "The")))
    refused("inspect", path, says=["cut off", "--keep-class"])
    read = inspect(path, "--keep-class", "yes", "--keep-class", "no")
    assert list(read["candidates"].values()) == [["yes"], ["no"], []]


def test_work_that_is_rejected_on_toloka_is_no_vote():
    head = "INPUT:url\tOUTPUT:tree\tASSIGNMENT:worker_id\tACCEPT:verdict\n"
    path = put("pool.tsv", head + "a\toak\tu\t+\na\telm\tv\t-\nb\telm\tv\t\n")
    assert inspect(path)["votes"] == {"a": {"oak": 1}, "b": {"elm": 1}}
