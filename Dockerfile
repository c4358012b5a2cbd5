# An image with worker, reserve, sell and payouts. docs/install.md shows its use.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/amends/amends/internal/release.stamp=$VERSION" \
    -o /out/ ./cmd/worker ./cmd/reserve ./cmd/sell ./cmd/payouts

# It has root certificates, for TLS, and no shell.
FROM gcr.io/distroless/static-debian12
COPY --from=build /out/ /usr/local/bin/
COPY LICENSE /usr/share/doc/amends/
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# Nothing outside a container can reach the default, which is loopback.
# So reserve and payouts need AMENDS_API_TOKEN, and do not start without it.
ENV AMENDS_LISTEN=:8080
EXPOSE 8080
CMD ["worker", "run"]
