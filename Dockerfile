ARG BUILDER_IMAGE=docker.io/library/golang:1.26
ARG BASE_IMAGE=gcr.io/distroless/static-debian12:nonroot

# Runs on the builder's own platform and cross-compiles, so other architectures need no emulator.
FROM --platform=$BUILDPLATFORM $BUILDER_IMAGE AS build
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
ARG GOMODCACHE=/cache/modules
ARG GOCACHE=/cache/build
ARG GOFLAGS
WORKDIR /src
COPY . .
# gRPC's tracing brings in text/template, which keeps the linker from dropping unused methods: half of the binary.
RUN --mount=type=cache,target=/cache \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -tags grpcnotrace -o /out/manager \
    -ldflags "-s -w -X github.com/nebula/nebula/internal/version.Version=$VERSION" ./cmd/manager
# The agent and the SSH server run on the clouds' machines, whatever the manager runs on.
RUN --mount=type=cache,target=/cache \
    CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build -o /out/agent/agent-linux-amd64 -ldflags "-s -w" ./cmd/agent && \
    CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build -o /out/agent/sshd-linux-amd64 -ldflags "-s -w" ./cmd/sshd

FROM $BASE_IMAGE
ARG VERSION=dev
LABEL org.opencontainers.image.title=nebula org.opencontainers.image.version=$VERSION
COPY --from=build /out/manager /manager
COPY --from=build /out/agent /agent
USER 65532:65532
ENTRYPOINT ["/manager"]
