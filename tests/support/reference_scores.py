"""Choice logprobs worked out from `transformers`' logits, with none of the server's code."""

import math

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


class Reference:
    def __init__(self, model):
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.model = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)

    def probabilities(self, messages, tools, written, texts):
        """For each text after `written`: its tokens, up to the first that no other text has."""
        prompt = self.tokenizer.apply_chat_template(
            messages, tools=tools, add_generation_prompt=True, tokenize=False
        )
        start = self.encode(prompt + written)
        paths = [self.encode(prompt + written + text) for text in texts]
        while any(path[: len(start)] != start for path in paths):
            start.pop()
        return [self.probability(path, len(start), paths) for path in paths]

    def probability(self, path, start, paths):
        end = start + 1
        while sum(other[:end] == path[:end] for other in paths) > 1:
            end += 1
        with torch.inference_mode():
            logits = self.model(torch.tensor([path[: end - 1]]), logits_to_keep=end - start).logits
        rows = logits[0].log_softmax(-1)
        return math.exp(sum(row[token] for row, token in zip(rows, path[start:end], strict=True)))

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def greedy(self, tokens, count):
        with torch.inference_mode():
            written = self.model.generate(
                torch.tensor([tokens]), max_new_tokens=count, do_sample=False
            )
        return self.tokenizer.decode(written[0, len(tokens) :], skip_special_tokens=True)

    def logprobs(self, tokens):
        """Of each token but the first."""
        with torch.inference_mode():
            rows = self.model(torch.tensor([tokens])).logits[0].log_softmax(-1)
        return [row[token].item() for row, token in zip(rows, tokens[1:], strict=False)]
