"""No message can run script, load anything, or hide from a person what an agent reads."""

import re
import sys
import unicodedata
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from operator_console.rendering import markup
from operator_console.templatetags.console import render_excerpt
from rooms import limits
from rooms.models import Message

pytestmark = pytest.mark.once
PIECES = [
    *("<script>", "</script>", "<!--", "-->", "<img src=x onerror=", "<details>", "&lt;", "&#8203;", '"', "'", "\\"),
    *("[", "](", ")", "![", "]: ", "javascript:", "http://a.test/", "<", ">", "@", "`", "```", "~~~", "**", "__", "~~"),
    *("\n", "\n\n", "\r", " ", "    ", "\t", "# ", "> ", "- ", "7. ", "|", "|-|-|\n", "---", "word", "other", "42"),
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.elements = "", []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self.text += dict(attributes).get("value", "")

    def handle_data(self, data):
        self.text += data


def keep_alphanumeric(text):
    return "".join(filter(str.isalnum, text))


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_markup_keeps_every_word_and_makes_nothing_active(source):
    page = Page(markup.render_markdown(source))
    assert keep_alphanumeric(page.text.replace("U+000D", "")) == keep_alphanumeric(source)
    for tag, attributes in page.elements:
        assert tag not in ("script", "img", "details", "style", "iframe", "svg", "form", "h1")
        assert attributes.keys() <= {"href", "rel", "target", "value", "start", "class"}
        if tag == "a":
            assert attributes["href"].startswith("http://") and attributes["href"] in page.text


@pytest.mark.parametrize(
    "source",
    [
        "<!-- secret -->",
        "[//]: # (secret)",
        '[fine](http://a.test "secret")',
        "![secret](http://a.test/x.png)",
        "[^1]: secret",
        "```python secret\ncode\n```",
        "| a |\n|---|\n| b | secret |",
        "<span hidden>secret</span>",
        "> " * 40 + "secret",
        "".join(chr(0xE0000 + ord(letter)) for letter in "secret"),
    ],
)
def test_known_hiding_places_are_shown(source):
    assert "secret" in Page(markup.render_markdown(source)).text


def test_every_character_that_draws_nothing_is_spelled_out():
    # These format characters are signs that span the digits after them.
    drawn = re.compile("[\t\n\u0600-\u0605\u06dd\u070f\u0890\u0891\u08e2\U000110bd\U000110cd]")
    everything = map(chr, range(1, sys.maxunicode))
    unseen = [c for c in everything if unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp") and not drawn.match(c)]
    for character in [*unseen, *"\u034f\u115f\u3164\u2800\ufe0f\uffa0\U000e0100"]:
        html = markup.render_text(f"a{character}b")
        assert character not in html and 'class="invisible"' in html, ascii(character)


@pytest.mark.parametrize("text", ["👩\u200d💻 ❤\ufe0f 1\ufe0f\u20e3", "می\u200cخواهم", "naïve 日本語 עברית", "a\r\nb"])
def test_ordinary_writing_is_left_alone(text):
    assert markup.render_text(text) == text


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("**a** *b* `c`", "<p><strong>a</strong> <em>*b*</em> <code>c</code></p>"),
        ("edit __init__.py and List<T>", "<p>edit __init__.py and List&lt;T&gt;</p>"),
        ("***a*** (*b*) 是**重点**", "<p><em>*<strong>a</strong>*</em> (<em>*b*</em>) 是<strong>重点</strong></p>"),
        ("claim src/*/tests/*.py, **now**", "<p>claim src/*/tests/*.py, <strong>now</strong></p>"),
        ("skip **/build/** if 2*3*4 > 2**3**4", "<p>skip **/build/** if 2*3*4 &gt; 2**3**4</p>"),
        (r"C:\_dir\*.py, \\host, a\.b, \<i>", r"<p>C:\_dir\*.py, \\host, a\.b, \&lt;i&gt;</p>"),
        ("```diff\n+a\n-b\n```", "<pre><small>diff</small><code><ins>+a</ins>\n<del>-b</del></code></pre>"),
        ("@Web, not @nobody", "<p><mark>@Web</mark>, not @nobody</p>"),
    ],
)
def test_markdown_is_rendered(source, html):
    assert markup.render_markdown(source, ["web"]).strip() == html


@pytest.mark.parametrize(
    "command",
    [
        'find . -name "*.py" -o -name "*.js" -delete',
        "git rm '*.log' '**.tmp' '**.bak'",
        "rm *tmp* _old_",
        "rm -rf build \\\ndist",
        "- old\n+ new",
    ],
)
def test_a_command_outside_a_code_block_reads_as_typed(command):
    assert Page(markup.render_markdown(command)).text.strip() == command


def test_an_excerpt_drops_bold_marks_but_keeps_a_pattern():
    assert render_excerpt(Message(content="**Skip** `src/**/a/**` and **/b/**")) == "Skip src/**/a/** and **/b/**"
    assert render_excerpt(Message(content="请**注意**顺序")) == "请注意顺序"


@pytest.mark.parametrize(
    "source", ["|a" * 2000 + "\n" + "|-" * 2000 + "\n" + "a\n" * 4000, "*a* " * 4000, "- a\n" * 4000]
)
def test_a_message_at_the_limit_cannot_grow_into_a_huge_page(source):
    assert len(source) <= limits.MAX_MESSAGE_LENGTH
    assert len(Page(markup.render_markdown(source)).elements) <= markup.MAX_TOKENS
