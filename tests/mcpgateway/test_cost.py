import pytest

from tests.support.token_cost import measure_token_cost


@pytest.mark.once
def test_an_agent_pays_no_more_tokens_than_the_budget(room_fixture):
    paid = measure_token_cost(room_fixture.hub, room_fixture.key)
    assert paid["tools"] <= 1_685 and paid["seated"] <= 2_200 and paid["message"] <= 70, paid
