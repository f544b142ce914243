"""Checks that drafts leave the distribution of replies as it is, on a server's real sampler."""

import math

from tests.support.chat import answer_format, user

LETTER = {"enum": ["c", "d"]}
EITHER = [{"type": "object", "properties": {key: LETTER}, "required": [key]} for key in "pq"]
# The model chooses a key. Its value is then drafted as "c", since the conversation names that.
REQUEST = {"messages": user("c"), "response_format": answer_format({"anyOf": EITHER})}
DRAFTED = ("c", '"c')
TEMPERATURE = 2  # So that a random model is in doubt.
PROPOSED = "vllm:spec_decode_num_draft_tokens_total"
ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"
STANDARD_ERRORS = 4.4  # Passed by chance once in 100,000.


def assert_drafts_keep_the_distribution(stack, replies):
    """A draft that was favoured would come more often than its probability says.

    The engine's own seed fixes the noise. A request's would switch guesses off."""
    excess = variance = kept = 0
    proposed, accepted = stack.total(PROPOSED), stack.total(ACCEPTED)
    for _ in range(replies):
        reply = stack.post(
            **REQUEST, temperature=TEMPERATURE, n=16, logprobs=True, top_logprobs=20
        ).json()
        for entry in (e for choice in reply["choices"] for e in choice["logprobs"]["content"]):
            # Where "c" is legal, fewer than 20 tokens are.
            tops = entry["top_logprobs"]
            weights = {top["token"]: math.exp(top["logprob"] / TEMPERATURE) for top in tops}
            probability = sum(weights.get(token, 0.0) for token in DRAFTED) / sum(weights.values())
            kept += entry["token"] in DRAFTED
            excess += (entry["token"] in DRAFTED) - probability
            variance += probability * (1 - probability)
    print(f"drafted token: {kept} times, {excess:+.1f} from expected, ±{math.sqrt(variance):.1f}")
    assert variance > replies, "too few draws were in doubt to show anything"
    assert kept and abs(excess) < STANDARD_ERRORS * math.sqrt(variance), (excess, variance)
    assert stack.has_grown(PROPOSED, proposed + 16 * replies), "too little was drafted"
    assert stack.has_grown(ACCEPTED, accepted), "no draft was accepted"
