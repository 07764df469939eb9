# From the top of a checkout: docker build -f deploy/Dockerfile -t agentflow .
FROM python:3.11-slim AS build
ARG EXTRAS=openai,anthropic,tracing
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY . /opt/source
WORKDIR /opt/source
RUN python -m venv /opt/tools \
    && /opt/tools/bin/pip install --constraint requirements.txt hatchling \
    && /opt/tools/bin/hatchling build --target wheel --directory /opt/wheel
# As constraints, the pins hold for all that is needed, and the tools of development stay out.
RUN python -m venv /opt/agentflow \
    && /opt/agentflow/bin/pip install --constraint requirements.txt "$(echo /opt/wheel/*.whl)${EXTRAS:+[$EXTRAS]}" \
    && /opt/agentflow/bin/pip check \
    && cp deploy/healthy.py /opt/agentflow/healthy.py

FROM python:3.11-slim
# A new volume takes the owner and the mode of the folder that it covers.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/agentflow --no-create-home --shell /usr/sbin/nologin agentflow \
    && install -d -o agentflow -g agentflow -m 700 /var/lib/agentflow /var/lib/agentflow-witness
COPY --from=build /opt/agentflow /opt/agentflow
ENV PATH=/opt/agentflow/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    MALLOC_ARENA_MAX=1 \
    AGENTFLOW_HOME=/var/lib/agentflow \
    AGENTFLOW_WITNESS=/var/lib/agentflow-witness
WORKDIR /srv/agentflow
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["agentflow"]
CMD ["web", "--host", "0.0.0.0"]
