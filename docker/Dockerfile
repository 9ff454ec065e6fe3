# Build from the repository's root: docker build -f docker/Dockerfile -t syncflow .
FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm ci --omit=dev --omit=optional --ignore-scripts

FROM node:22-bookworm-slim
# `structure: full` needs a pg_dump that is as new as both servers. Debian's own is too old, so it comes from the Postgres project.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates postgresql-common \
  && /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y \
  && apt-get install -y --no-install-recommends postgresql-client-18 && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/migrations migrations
COPY --from=build /app/dist dist
RUN ln -s /app/dist/src/cli/main.js /usr/local/bin/syncflow && install -d -o node -g node -m 700 /data
ENV NODE_ENV=production SYNCFLOW_DATA_DIR=/data SYNCFLOW_HTTP_HOST=0.0.0.0 SYNCFLOW_HTTP_PORT=8080
USER node
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.SYNCFLOW_HTTP_PORT}/health`).then((reply) => process.exit(reply.ok ? 0 : 1))"]
ENTRYPOINT ["syncflow"]
CMD ["serve"]
