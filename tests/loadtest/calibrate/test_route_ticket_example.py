import pytest

import closer
from docs.examples.route_ticket import main
from tests.loadtest.calibrate.labelled import choice, record

REFUND = {"order_id": "A-1042", "extent": "full"}


def refund(posterior, **more):
    odds = {"report_bug": 1 - posterior, "refund": posterior}
    return choice(
        [record(odds, **{"chosen": "refund", "probed_mass": 0.9} | more)], "refund", REFUND
    )


@pytest.mark.parametrize(
    ("answer", "printed"),
    [
        (refund(0.8), "refund: Refund(order_id='A-1042', extent='full') (posterior 0.80"),
        (refund(0.79), "escalate: the model is unsure of refund"),
        (refund(0.1), "escalate: the model is unsure of refund (posterior 0.10"),
        (refund(0.99, probed_mass=0.2), "escalate: the model wanted none of the tools"),
        (refund(0.99, unscored=["reset_password"]), "escalate: not every tool was scored"),
        (refund(0.99) | {"message": {"role": "assistant"}}, "escalate: the model did not finish"),
        (choice(None, "refund", REFUND), "escalate: the server did not say"),
    ],
)
def test_a_ticket_is_routed_only_when_the_model_is_sure(mock, capsys, answer, printed):
    mock.answer = lambda body: answer
    main(["Charged twice", "--url", mock.url])
    assert capsys.readouterr().out.startswith(printed)


def test_the_request_holds_the_ticket_and_tools_that_compile(mock):
    mock.answer = lambda body: refund(0.9)
    main(["Charged {twice}", "--url", f"{mock.url}/v1/"])
    (request,) = mock.requests
    assert request["messages"][-1] == {"role": "user", "content": "Charged {twice}"}
    assert request["choice_logprobs"] == {"kinds": ["tool"]}
    for tool in request["tools"]:
        assert closer.compile(tool["function"]["parameters"]).cursor().close().text != "{}"


def test_a_refusal_is_one_line(mock):
    mock.answer = lambda body: 400
    with pytest.raises(SystemExit, match="refused"):
        main(["Charged twice", "--url", mock.url])
