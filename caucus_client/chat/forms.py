"""The modal screens for answering a form and for confirming an action."""

from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Checkbox, Input, RadioButton, RadioSet, Static, TextArea

from caucus_client import ClientError, Form, Person
from caucus_client.escaping import escape_line, escape_text
from caucus_client.sdk.types import FormField


def to_plain_content(text: str) -> Content:
    """Escape `text` and wrap it in `Content`, because Textual parses a bare string as markup."""
    return Content(escape_line(text))


class FormFieldWidget(Vertical):
    def __init__(self, field: FormField) -> None:
        super().__init__()
        self.field, self.options = field, field.get("options") or []

    def compose(self) -> ComposeResult:
        field = self.field
        yield Static(to_plain_content(field["label"] + (" *" if field.get("required") else "")), classes="label")
        if source := field.get("source"):
            yield Static(Content(escape_text(source)), classes="source")
        if field["type"] == "radio":
            yield self.build_radio_set()
        elif field["type"] == "checkbox":
            yield from (Checkbox(to_plain_content(option), compact=True) for option in self.options)
        if field["type"] == "textarea":
            yield TextArea()
        elif field["type"] == "text" or field.get("allow_other"):
            yield Input(placeholder="Other" if self.options else "")
        if field["type"] == "radio" and not field.get("required"):
            yield Button("Clear choice", compact=True, classes="clear")

    def build_radio_set(self) -> RadioSet:
        return RadioSet(*(RadioButton(to_plain_content(option)) for option in self.options), compact=True)

    async def clear_choice(self) -> None:
        """A RadioSet cannot be deselected, so replace it."""
        for radio_set in self.query(RadioSet):
            if radio_set.pressed_button:
                await self.mount(self.build_radio_set(), after=radio_set)
                await radio_set.remove()

    @on(Button.Pressed)
    async def handle_clear(self, event: Button.Pressed) -> None:
        event.stop()
        await self.clear_choice()

    @on(Input.Changed)
    async def handle_other_text(self, event: Input.Changed) -> None:
        """A single choice is either an option or free text, and the screen shows only the one that will be sent."""
        if event.value:
            await self.clear_choice()

    @on(RadioSet.Changed)
    def handle_choice(self) -> None:
        for other_input in self.query(Input):
            other_input.clear()

    @property
    def has_free_text(self) -> bool:
        texts = [*(box.value for box in self.query(Input)), *(box.text for box in self.query(TextArea))]
        return any(text.strip() for text in texts)

    @property
    def answer(self) -> str | list[str]:
        if self.field["type"] == "textarea":
            return self.query_one(TextArea).text
        free_text = [box.value for box in self.query(Input) if box.value.strip()]
        toggles = [*self.query(RadioButton), *self.query(Checkbox)]
        selected = [option for option, toggle in zip(self.options, toggles, strict=True) if toggle.value]
        return selected + free_text if self.field["type"] == "checkbox" else "".join(free_text or selected)


class FormScreen(ModalScreen[None]):
    """Stays open, and keeps its input, until the hub has recorded the answer or rejection."""

    BINDINGS = [("escape", "dismiss", "Later")]

    def __init__(self, person: Person, form: Form) -> None:
        super().__init__()
        self.person, self.form = person, form

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(to_plain_content(f"{self.form['asker']} asks: {self.form['title']}"), classes="title")
            with VerticalScroll():
                yield from map(FormFieldWidget, self.form["fields"])
            yield Static(id="error")
            with Horizontal():
                yield Button("Answer", "primary", id="answer")
                yield Input(placeholder="Reason for rejecting", id="reason")
                yield Button("Reject", "error", id="reject")

    @on(Button.Pressed)
    async def submit_form(self, event: Button.Pressed) -> None:
        """An answer carries no reason and a rejection carries no answers, so neither may discard the other's text."""
        reason = self.query_one("#reason", Input).value
        try:
            if event.button.id == "reject":
                if any(question.has_free_text for question in self.query(FormFieldWidget)):
                    raise ClientError("A rejection sends only its reason. Move your text there, or delete it.")
                await self.person.reject(self.form["id"], reason)
            elif reason.strip():
                raise ClientError("You typed a reason for rejecting. Press Reject to send it, or delete it to answer.")
            else:
                answers = {question.field["key"]: question.answer for question in self.query(FormFieldWidget)}
                await self.person.answer(self.form["id"], answers)
        except ClientError as error:
            self.query_one("#error", Static).update(to_plain_content(str(error)))
        else:
            self.dismiss()


class ConfirmScreen(ModalScreen[bool]):
    BINDINGS = [("y", "dismiss(True)", "Yes"), ("n,escape", "dismiss(False)", "No")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self.question = question

    def compose(self) -> ComposeResult:
        yield Static(to_plain_content(f"{self.question} (y/n)"), classes="dialog")
