# JupyterLab with CodeGem, and Gemma in Docker Model Runner. See docs/binder.md.
name: codegem

services:
  lab:
    build:
      context: ..
      args:
        USER_ID: ${USER_ID:-1000}
      # Inline, because repo2docker would prefer a Dockerfile in this folder to environment.yml.
      dockerfile_inline: |
        FROM python:3.12-slim
        RUN apt-get update && apt-get install -y --no-install-recommends git ripgrep && rm -rf /var/lib/apt/lists
        COPY pyproject.toml README.md LICENSE /src/
        COPY codegem_jupyter /src/codegem_jupyter
        COPY labextension/prebuilt /src/labextension/prebuilt
        RUN pip install --no-cache-dir "/src[lab,mcp]"
        ARG USER_ID
        RUN useradd --create-home --uid $$USER_ID user
        USER user
    # All addresses of the container; `ports` publishes it on this machine's loopback alone.
    command: jupyter lab --ip=0.0.0.0 --no-browser
    init: true
    working_dir: /project
    ports:
      - 127.0.0.1:8888:8888
    environment:
      JUPYTER_TOKEN: ${JUPYTER_TOKEN:?set it to a long random text}
      CODEGEM_MODEL: docker/${MODEL:-ai/gemma4:E4B}
      CODEGEM_CONTEXT: &context 32768
    models:
      gemma:
        endpoint_var: MODEL_RUNNER_HOST
    volumes:
      - ${PROJECT:-..}:/project
      - home:/home/user

models:
  gemma:
    model: ${MODEL:-ai/gemma4:E4B}
    context_size: *context

volumes:
  home:
