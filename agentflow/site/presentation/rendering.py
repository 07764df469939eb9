"""Django's templates, with one last pass: whatever a template forgot, no page hides a character or shows a secret."""

import re
from typing import Any

from django.http import HttpRequest
from django.template.backends.django import DjangoTemplates, Template
from django.utils.safestring import SafeString

from agentflow.site.presentation import masking
from audit.text import revealed

# What a person typed goes back into their form as it was.
_TYPED = re.compile(r"(<textarea\b.*?</textarea>)", re.DOTALL)


class _RevealingTemplate(Template):
    def render(self, context: Any = None, request: HttpRequest | None = None) -> SafeString:
        parts = _TYPED.split(super().render(context, request))
        page = "".join(part if index % 2 else revealed(masking.masked(part)) for index, part in enumerate(parts))
        return SafeString(masking.with_buttons(page, request, self.backend.engine))


class RevealingTemplates(DjangoTemplates):
    def get_template(self, template_name: str) -> Template:
        return _RevealingTemplate(self.engine.get_template(template_name), self)
