"""The manual's examples, run as they are printed."""

import json
import re
import shutil
import subprocess
from types import SimpleNamespace

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message
from helpers import ROOT, all_hits, blocks, found, user
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from openai.types.chat import ChatCompletionMessage
from pydantic_ai.models.test import TestModel as OfflineModel

from ef_fold import Prices
from ef_query import Reader
from ef_store import Store


def test_each_query_finds_as_many_as_its_comment_says(story, reader):
    examples = [
        re.fullmatch(r"(.*?) +# (\d+).*", line).groups()
        for block in blocks("docs/query.md", "query")
        for line in block.splitlines()
    ]
    counts = {}
    for query, _ in examples:
        page = reader.search(query)
        assert page.outcome == "hits", query
        counts[query] = page.count.total if page.count else len(all_hits(reader, query))
    assert len(examples) > 20 and counts == {query: int(count) for query, count in examples}


def test_the_python_example_of_search(story):
    names = {"path": story.path}
    exec(blocks("docs/query.md", "python")[0], names)
    assert "OperationalError" in names["recall"].page.messages[0].text


def test_the_readmes_loop_folds_and_gets_a_detail_back(store, monkeypatch):
    monkeypatch.setenv("EF_STORE", store.path)
    steps = [("read", {"part": number}) for number in range(100)] + [("context_search", {"query": "part-3."})]
    sizes = []

    def create(model, messages, tools):
        sizes.append(len(messages))
        if len(sizes) > len(steps):
            reply = ChatCompletionMessage(
                role="assistant", content=json.loads(messages[-1]["content"])["hits"][0]["excerpt"]
            )
        else:
            name, arguments = steps[len(sizes) - 1]
            calls = [
                {
                    "id": str(len(sizes)),
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(arguments)},
                }
            ]
            reply = ChatCompletionMessage(role="assistant", tool_calls=calls)
        return SimpleNamespace(choices=[SimpleNamespace(message=reply)])

    names = {
        "client": SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create))),
        "run_tool": lambda name, arguments: f"part-{json.loads(arguments)['part']}. " + "lorem " * 400,
    }
    exec(
        blocks("README.md", "python")[0],
        names := {**names, "task": "Read it all.", "TOOLS": [], "MODEL": "offline"},
    )
    assert names["reply"].content.startswith("part-3. lorem") and max(sizes) < 100
    assert store.verify().rows == len(names["history"]) == 204


class ChatWithTools(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@pytest.mark.parametrize("number", range(3))
def test_each_frameworks_example(store, monkeypatch, number):
    monkeypatch.setenv("EF_STORE", store.path)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    agents.set_tracing_disabled(True)
    models = [
        OfflineModel(call_tools=[], custom_output_text="Fixed."),
        ScriptedModel([[assistant_message("Fixed.")]]),
        ChatWithTools(messages=iter(["Fixed."])),
    ]
    exec(blocks("docs/integrations.md", "python")[number], {"model": models[number]})
    assert found(store, "fix | oldest", session="nightly") == ["Fix the export.", "Fixed."]


def test_the_price_profile():
    assert Prices.model_validate_json(blocks("docs/folding.md", "json")[0]).cache_ratio == 0.1


def test_the_backup_commands(story, tmp_path):
    if not shutil.which("rsync"):
        pytest.skip("rsync is not installed")
    copying = blocks("docs/durability.md", "sh")[1].replace("LIVE", story.path).splitlines()[:2]
    for command in copying:
        subprocess.run(command, shell=True, cwd=tmp_path, check=True)
        story.append("decimal-migration", [user("written meanwhile")])
    backup = Store(tmp_path / "BACKUP")
    assert backup.verify().ok and len(Reader(backup).search("Errno").hits) == 1
    assert [problem.kind for problem in backup.verify(against=story.path).problems] == ["lost-commits"]


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
            text = (page.parent / target).read_bytes().decode(errors="replace")
            headings = [
                re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-")
                for line in re.findall(r"(?m)^#+ (.*)", text)
            ]
            assert not anchor or anchor in headings, (page.name, anchor)
