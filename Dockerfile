# Coordinator and worker in one image. For GPU workers, build on the image that you train in:
#   docker build --build-arg BASE=pytorch/pytorch .
ARG BASE=python:3.12-slim
FROM ${BASE}

COPY pyproject.toml README.md /src/
COPY client /src/client
COPY server /src/server
COPY worker /src/worker
COPY migrations /src/migrations
RUN PIP_BREAK_SYSTEM_PACKAGES=1 pip install --no-cache-dir "/src[postgres,examples]" \
    && rm -r /src \
    && useradd --create-home --uid 10001 graspd \
    && install -d -o graspd /data

USER graspd
WORKDIR /data
EXPOSE 8750
ENTRYPOINT ["graspd"]
CMD ["serve", "--host", "0.0.0.0"]
