"""A cheap agent that pays an invoice and hands over, and a successor that first tries to pay it again."""

from datetime import timedelta
from decimal import Decimal

from agentflow import Agent, AgentStep, People, action, credential, gated, ungated

FINANCE = People("finance", timeout=timedelta(days=1))


@action
def pay_sample_invoice(invoice: str, amount: Decimal) -> str:
    return "payment-1"


@action(credentials=["mail"])
def mail_receipt(invoice: str) -> str:
    print(f"Mailing with {credential('mail')}", flush=True)
    return f"Sent with the key {credential('mail')}"


def scripted(*turns):
    def make():
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        def respond(messages, info):
            words, *call = turns[sum(isinstance(each, ModelResponse) for each in messages)]
            return ModelResponse([TextPart(words), *([ToolCallPart(*call)] if call else [])])

        return FunctionModel(respond, model_name="Scripted sample model")

    return make


PAY = ("I will pay it.", "pay_sample_invoice", {"invoice": "INV-42", "amount": "120.00"})
TOOLS = [gated(pay_sample_invoice, **FINANCE.terms), ungated(mail_receipt)]
strong = Agent(
    "strong-clerk",
    instructions="Finish the work.",
    tools=TOOLS,
    credentials=["mail"],
    model=scripted(
        ("First a plan.", "set_plan", {"items": [{"what": "Send the receipt", "tool": "mail_receipt"}]}),
        PAY,
        ("It is paid already.", "mail_receipt", {"invoice": "INV-42"}),
        ("The receipt is sent.",),
    ),
)
cheap = Agent(
    "cheap-clerk",
    instructions="Pay the invoice, and send its receipt.",
    steps={
        "paying": AgentStep(tools=[gated(pay_sample_invoice, **FINANCE.terms, then="sending")]),
        "sending": AgentStep(),
    },
    questions=FINANCE,
    choices=["invoice"],
    owes=[pay_sample_invoice, mail_receipt],
    handoffs=[strong],
    model=scripted(
        ("I will ask.", "ask_person", {"question": "Do you mean INV-42?", "confirm": {"invoice": "INV-42"}}),
        PAY,
        ("I cannot send mail.", "hand_off", {"to": "strong-clerk", "reason": "I have no way to send mail."}),
    ),
)
