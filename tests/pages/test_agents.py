from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ThinkingPart

from agentflow.engine.models import Message
from tests.agents.scripted import PROMPT, calls, define_shop, stored
from tests.agents.test_handoffs import FINANCE, SEND, handed_over, plan
from tests.agents.test_steps import define_onboarding

HOSTILE = "<script>alert(1)</script>"


def waiting_shop(engine, **options):
    thinking = ThinkingPart("Let me think.")
    shop = define_shop([thinking, calls("look_up", order=HOSTILE)], calls("refund", amount=60), "Done.")
    run = engine.start(shop.agent, PROMPT, **options)
    return shop, run, f"{run.get_absolute_url()}shown/{max(stored(run, 'view'))}/"


def test_an_auditor_sees_exactly_what_a_model_call_was_shown(engine, cast, visitor):
    shop, run, address = waiting_shop(engine)
    auditor = visitor(cast.auditor)
    assert address in auditor.get(run.get_absolute_url()).text
    answer = auditor.get(address)

    prompt = answer.context["prompt"]
    assert (prompt.instructions, [tool["name"] for tool in prompt.tools]) == (
        shop.script.offered.instructions,
        shop.script.tools,
    )
    assert [prompt.messages[0]["text"], prompt.messages[2]["text"]] == [PROMPT["prompt"], *shop.script.told]
    assert "This matches the digest" in answer.text and "Let me think." in answer.text and HOSTILE not in answer.text

    Message.objects.filter(run=run, ordinal=max(stored(run, "tool"))).delete()
    assert "does not match the digest" in auditor.get(address).text


def test_whoever_started_a_run_does_not_see_the_agents_instructions(engine, cast, visitor):
    _, run, address = waiting_shop(engine, started_by=cast.operator.username)
    operator = visitor(cast.operator)
    assert operator.get(address).status_code == 403
    page = operator.get(run.get_absolute_url()).text
    assert PROMPT["prompt"] in page and "Be fair." not in page and address not in page
    assert visitor(cast.auditor).get(f"{run.get_absolute_url()}shown/1/").status_code == 404


def test_an_admin_drops_the_context_and_the_pages_say_so(engine, cast, visitor):
    _, run, address = waiting_shop(engine)
    admin = visitor(cast.admin)
    page = admin.post(f"{run.get_absolute_url()}drop-context", follow=True).text
    assert "The messages have been dropped" in page and "sample-admin dropped the messages" in page
    assert "have been dropped" in admin.get(address).text
    assert "has no messages" in admin.post(f"{run.get_absolute_url()}drop-context", follow=True).text


def test_both_runs_show_the_contract_and_whether_what_was_open_is_done(engine, cast, visitor):
    books = handed_over(engine, cast, plan("send_receipt"), RuntimeError(), SEND, "Sent.")
    auditor = visitor(cast.auditor)

    def closed():
        answers = [auditor.get(run.get_absolute_url()) for run in (books.run, books.successor)]
        for answer in answers:
            assert all(each in answer.text for each in ("Contract: from cheap to strong", "INV-42", "payment-1"))
        return [answer.context["handoffs"][0].open[0][1] for answer in answers]

    assert closed() == [False, False]
    engine.after(books.run, minutes=1)
    assert closed() == [True, True]
    assert "INV-42" not in visitor(cast.operator).get(books.successor.get_absolute_url()).text


def test_the_drawing_shows_the_steps_that_the_author_declared(engine, cast, visitor):
    run = engine.start(define_onboarding(calls("welcome")).agent, PROMPT)
    page = visitor(cast.operator).get(run.get_absolute_url()).text
    drawn = page[page.index("<h2>Workflow</h2>") :].partition("</section>")[0]
    assert "withdrawn" in drawn and ".record" not in drawn


def test_the_page_of_a_run_whose_question_was_answered_tells_the_answer_to_those_who_may_read_it(engine, cast, visitor):
    shop = define_shop(calls("ask_person", question="Which order?"), "Done.", questions=FINANCE)
    run = engine.start(shop.agent, PROMPT)
    engine.decide(engine.pending(run)[0], cast.reviewer, "answer", answer={"answer": "The blue one"})
    address = engine.work(run).get_absolute_url()

    assert "The blue one" in visitor(cast.auditor).read(address).partition("Timeline")[2]
    page = visitor(cast.operator).read(address)
    assert "sample-reviewer answered" in page and "The blue one" not in page


def test_an_agents_question_stands_before_the_box_for_its_answer(engine, cast, visitor):
    shop = define_shop(calls("ask_person", question="Which order?"), questions=FINANCE)
    [asked] = engine.pending(engine.start(shop.agent, PROMPT))
    page = visitor(cast.reviewer).read(asked.get_absolute_url())
    assert page.count("Which order?") == 1 and page.index("Which order?") < page.index("Your answer")


def test_a_finished_agents_output_heads_its_page_for_those_who_may_read_it(engine, cast, visitor):
    address = engine.start(define_shop(f"All is well. {HOSTILE}").agent, PROMPT).get_absolute_url()
    page = visitor(cast.auditor).get(address).text
    assert "All is well." in page.partition("The agent's output")[2].partition("</section>")[0] and HOSTILE not in page
    assert "All is well." not in visitor(cast.operator).get(address).text


def test_the_timeline_tells_of_the_authors_steps_and_not_of_the_loops(engine, cast, visitor):
    def steps_told(agent):
        lines = visitor(cast.auditor).get(engine.start(agent, PROMPT).get_absolute_url()).context["timeline"]
        return [line.event.step for line in lines if line.event.kind == "step.entered"]

    assert steps_told(define_onboarding(calls("welcome")).agent) == ["start", "signing"]
    assert steps_told(define_shop(calls("look_up", order="A-1"), "Done.").agent) == []


def test_a_run_that_waits_out_a_failure_says_why_to_those_who_may_read_it(engine, cast, visitor):
    run = engine.start(define_shop(ModelHTTPError(429, "sample", "Slow down")).agent, PROMPT)
    notice = visitor(cast.auditor).read(run.get_absolute_url()).partition("Timeline")[0]
    assert "429" in notice.partition("The last attempt failed.")[2].partition("Cost")[0]
    assert "Why:" not in visitor(cast.operator).read(run.get_absolute_url())
