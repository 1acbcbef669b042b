from dataclasses import replace

import pytest

pytest.importorskip("torch")

from beforehand.errors import Refusal
from beforehand.lm.chat import Prompt, Turn, contrast_tokens, encode, openings, training_rows
from beforehand.lm.loading import load_chat
from beforehand.lm.source import pin
from tests.lm.tiny import tiny_model


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return pin(str(tiny_model(folder)), folder)


@pytest.fixture
def chat(source):
    return load_chat.__wrapped__(source)  # a copy of its own, since some tests change it


def texts(chat, rows):
    """Each row as what is given, and what is predicted."""
    decode = chat.tokenizer.decode
    return [(decode(c[: len(c) + 1 - len(answer)]), decode(answer)) for c, answer in rows]


def said(*turns):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]


def answers(chat, question):
    return [chat.tokenizer.decode(row.answer) for row in encode(chat, [question], None)[0]]


def test_an_answer_is_scored_whole_and_a_closed_one_with_the_end_of_its_turn(chat):
    assert answers(chat, Prompt("Well?", ("sure", "quixotic"))) == ["sure", "quixotic"]
    assert answers(chat, Prompt("Well?", ("sure",), closed=True)) == ["sure<|im_end|>"]


def test_thinking_is_off(chat):
    assert "<think>" in chat.tokenizer.apply_chat_template(
        [{"role": "user", "content": "Hi"}], tokenize=False, add_generation_prompt=True
    )
    assert chat.prompt("Hi").endswith("assistant\n")


def test_answers_that_merge_with_the_prompt_are_scored_from_a_common_start(chat):
    chat.tokenizer.chat_template = "{% for m in messages %}{{ m.content }} {% endfor %}"
    assert answers(chat, Prompt("Well?", ("sure", "#"))) == [" sure", " #"]


def test_the_space_that_a_template_puts_before_a_reply_belongs_to_the_answer(chat):
    chat.tokenizer.chat_template = "{% for m in messages %} {{ m.content }}.{% endfor %}"
    assert answers(chat, Prompt("Well", ("sure",), closed=True)) == [" sure."]


def test_a_template_that_writes_the_date_always_writes_the_same_one(chat):
    chat.tokenizer.chat_template = "{{ strftime_now('%Y-%m-%d') }}"
    assert chat.prompt("Hi") == "01 Jan 2025"


def test_a_thought_that_a_template_always_opens_is_closed_before_the_answer(chat):
    chat.tokenizer.chat_template = (
        "{% for m in messages %}[{{ m.content }}]{% endfor %}"
        "{% if add_generation_prompt %}<think>\n{% endif %}"
    )
    ((given, answer),) = texts(chat, encode(chat, [Prompt("Hi", ("a",))], None)[0])
    assert (given, answer) == ("[Hi]<think>\n\n</think>\n\n", "a")


def test_earlier_turns_and_the_system_prompt_go_through_the_template(chat):
    earlier = (Turn("system", "Be brief."), Turn("user", "Hi"), Turn("assistant", "Hello"))
    messages = [
        {"role": "system", "content": "You judge.\n\nBe brief."},
        *said("Hi", "Hello", "So?"),
    ]
    assert chat.text(Prompt("So?", earlier=earlier), "You judge.") == (
        chat.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
    )


@pytest.mark.parametrize(
    ("reply", "answer", "scored"),
    [
        ('I say "', "sure", "sure"),
        ("I am", "sure", " sure"),
        ("I am ", "sure", " sure"),
        ("I am", " sure", " sure"),
        ("It is 0.", "5", "5"),
    ],
)
def test_a_reply_begins_the_answer_and_is_not_scored(chat, reply, answer, scored):
    prompt = Prompt("Well?", (answer,), reply=reply)
    opening = chat.prompt("Well?") + reply.rstrip()
    assert texts(chat, encode(chat, [prompt], None)[0]) == [(opening, scored)]
    assert chat.tokenizer.decode(openings(chat, [prompt], None)[0]) == opening


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("plain", ("System: Be brief.\nUser: It is\nAssistant:", " sure\nUser:")),
        ("raw", ("Be brief.\nIt is", " sure<|im_end|>")),
    ],
)
def test_a_base_model_needs_no_template_of_its_own(chat, template, expected):
    chat.tokenizer.chat_template = None
    chat = replace(chat, template=template)
    rows = encode(chat, [Prompt("It is", ("sure",), closed=True)], "Be brief.")[0]
    assert texts(chat, rows) == [expected]


def test_text_that_no_template_wrote_begins_as_the_tokenizer_begins_it(chat):
    chat.tokenizer.bos_token = "<|endoftext|>"
    chat.tokenizer.add_bos_token = True
    assert chat.tokenizer.decode(contrast_tokens(chat, "Hi")) == "<|endoftext|>Hi"
    assert chat.tokenizer.decode(contrast_tokens(chat, said("Hi"))) == chat.prompt("Hi")
    assert chat.tokenizer.decode(contrast_tokens(chat, said("Hi", "A"))) == chat.prompt("Hi") + "A"


def test_a_plain_reply_ends_where_the_next_turn_begins(chat):
    chat = replace(chat, template="plain")
    (reply,) = chat.encode([" One.\nTwo.\nUser:"])
    ended = [chat.has_ended(reply[:end]) for end in range(1, len(reply) + 1)]
    assert ended == [False] * (len(reply) - 1) + [True]
    assert chat.decode(reply) == "One.\nTwo."


def test_each_shape_of_training_row_teaches_what_it_should(chat):
    def taught(**record):
        return texts(chat, training_rows(chat, record, None))

    end, first = "<|im_end|>", chat.prompt("Hi")
    second = f"{first}One{end}\n{chat.prompt('And?')}"
    assert taught(messages=said("Hi", "One", "And?", "Two")) == [
        (first, "One" + end),
        (second, "Two" + end),
    ]
    *given, last = said("Hi", "One", "And?", "Two")
    assert taught(prompt=given, completion=[last]) == [(second, "Two" + end)]
    assert taught(prompt="It is", completion=" sure", text=None) == [("It is", " sure" + end)]
    assert taught(text="A word") == taught(text="A word" + end) == [("A", " word" + end)]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"question": "Hi"}, "needs `messages`"),
        ({"text": " "}, "needs `messages`"),
        ({"messages": said("Hi")}, "no reply"),
        ({"messages": [{"from": "human", "value": "Hi"}]}, "each with a `role`"),
        ({"prompt": said("Hi"), "completion": "One"}, "completion must be a list"),
        ({"prompt": "", "completion": "One"}, "no token to read"),
    ],
)
def test_a_training_row_of_another_shape_is_refused(chat, record, message):
    with pytest.raises(Refusal, match=message):
        training_rows(chat, record, None)
