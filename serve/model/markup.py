"""Writes a conversation as the text of a prompt, with each of the client's texts escaped."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from serve.errors import ApiError
from serve.model.capabilities import ASK, NO_PARAMETERS, PROBE_TOOL, probe_capabilities
from serve.model.dialect import Dialect
from serve.model.escaping import SpecialTokenEscaper
from serve.model.generic_prompt import describe_tools
from serve.model.history import write_history
from serve.model.images import ImagePlacer, Vision
from serve.model.options import TemplateOptions
from serve.model.prefill import PrefilledThought
from serve.model.template import ChatTool, Template, chat_tool
from serve.model.turns import read_turns
from serve.request import Request, Tool

logger = logging.getLogger(__name__)


class MarkupWriter:
    def __init__(
        self,
        template: Template,
        escaper: SpecialTokenEscaper,
        defaults: Mapping[str, Any],
        vision: Vision | None,
    ) -> None:
        self._template = template
        self._escaper = escaper
        self._images = ImagePlacer(template, vision)
        self.options = TemplateOptions(template, defaults)
        self.capabilities = self._without_tools = probe_capabilities(template, [])
        if template.probe([ASK], [PROBE_TOOL]):  # Or it is never given any.
            self.capabilities = probe_capabilities(template, [PROBE_TOOL])

    def write(self, request: Request, dialect: Dialect, thought: PrefilledThought | None) -> str:
        try:
            if thought is None:
                return self._render(request, dialect)
            options = replace(request.prompt_options, ending="new_turn")
            earlier = replace(request, messages=request.messages[:-1], prompt_options=options)
            return thought.after(self._render(earlier, dialect), self._escaper.escape)
        except ApiError as error:
            raise ApiError(self._escaper.unescape(error.message), error.param, error.code) from None

    def _render(self, request: Request, dialect: Dialect) -> str:
        # Under "none" a model that sees tools writes its call anyway, as prose.
        offered = request.tools if request.tool_choice != "none" else ()
        tools = [self._chat_tool(tool) for tool in offered]
        turns = read_turns(request.messages, dialect, self._escaper.escape)
        if tools and dialect.in_template and self.capabilities.tools:
            messages = write_history(turns, "", self.capabilities, dialect)
        else:
            instructions = describe_tools(tools, dialect) if tools else ""
            messages, tools = write_history(turns, instructions, self._without_tools, dialect), []
        messages = self._images.place(messages, request)
        options = {
            name: self._escaper.escape(value) for name, value in self.options.of(request).items()
        }
        ending = request.prompt_options.ending
        try:
            return self._template.render(messages, tools, options, ending)
        except ApiError:
            if not tools:
                raise
            return self._template.render(messages, [*map(self._listable, tools)], options, ending)

    def _chat_tool(self, tool: Tool) -> ChatTool:
        name, description, parameters = self._escaper.escape(
            [tool.name, tool.description, tool.parameters]
        )
        if not self.capabilities.bare_tools:
            parameters = parameters if isinstance(parameters, dict) else NO_PARAMETERS
            description = description or ""
        return chat_tool(Tool(name, description, parameters))

    def _listable(self, tool: ChatTool) -> ChatTool:
        """Templates that restate each schema fail on some valid ones. The model then reads that
        schema as JSON in the tool's description."""
        if self._template.probe([ASK], [tool]):
            return tool
        function = tool["function"]
        name = self._escaper.unescape(function["name"])
        logger.warning("The chat template fails on tool %r; its schema is shown as JSON.", name)
        schema = json.dumps(function.get("parameters", {}), ensure_ascii=False)
        described = f"{function.get('description', '')} Its arguments fit this schema: {schema}"
        return chat_tool(Tool(function["name"], described.lstrip(), NO_PARAMETERS))
