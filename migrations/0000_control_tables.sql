CREATE TABLE "dead_letter_events" (
	"pipeline_id" text NOT NULL,
	"instance" text NOT NULL,
	"id" bigint NOT NULL,
	"revision" bigint NOT NULL,
	"table_name" text NOT NULL,
	"status" text NOT NULL,
	"replay_count" integer NOT NULL,
	"letter" json NOT NULL,
	CONSTRAINT "dead_letter_events_pipeline_id_id_pk" PRIMARY KEY("pipeline_id","id")
);
--> statement-breakpoint
CREATE TABLE "debezium_offsets" (
	"pipeline_id" text NOT NULL,
	"instance" text NOT NULL,
	"offset_key" "bytea" NOT NULL,
	"offset_val" "bytea" NOT NULL,
	"epoch" bigint NOT NULL,
	"updated_at" timestamp with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "debezium_offsets_pipeline_id_pk" PRIMARY KEY("pipeline_id")
);
--> statement-breakpoint
CREATE TABLE "installation" (
	"singleton" boolean PRIMARY KEY DEFAULT true NOT NULL,
	"salt" "bytea" NOT NULL,
	"key_check" "bytea" NOT NULL,
	CONSTRAINT "installation_singleton" CHECK ("installation"."singleton")
);
--> statement-breakpoint
CREATE TABLE "nodes" (
	"id" text PRIMARY KEY NOT NULL,
	"session" uuid NOT NULL,
	"expires_at" timestamp with time zone NOT NULL,
	CONSTRAINT "nodes_session_unique" UNIQUE("session")
);
--> statement-breakpoint
CREATE TABLE "pipeline_events" (
	"pipeline_id" text NOT NULL,
	"instance" text NOT NULL,
	"sequence" bigint NOT NULL,
	"version" integer NOT NULL,
	"type" text NOT NULL,
	"at" timestamp with time zone NOT NULL,
	"data" json NOT NULL,
	"node" text NOT NULL,
	"state" json NOT NULL,
	CONSTRAINT "pipeline_events_pipeline_id_sequence_pk" PRIMARY KEY("pipeline_id","sequence")
);
--> statement-breakpoint
CREATE TABLE "pipelines" (
	"id" text PRIMARY KEY NOT NULL,
	"instance" text NOT NULL,
	"definition" "bytea" NOT NULL,
	"revision" integer DEFAULT 1 NOT NULL,
	"sequence" bigint DEFAULT 0 NOT NULL,
	"epoch" bigint DEFAULT 0 NOT NULL,
	"last_resync" bigint DEFAULT 0 NOT NULL,
	"catch_ups_asked" bigint DEFAULT 0 NOT NULL,
	"catch_ups_done" bigint DEFAULT 0 NOT NULL,
	"owner" uuid,
	"created_at" timestamp with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "pipelines_identity" UNIQUE("id","instance")
);
--> statement-breakpoint
CREATE TABLE "resync_requests" (
	"pipeline_id" text NOT NULL,
	"instance" text NOT NULL,
	"id" bigint NOT NULL,
	"tables" text[],
	"requested_at" timestamp with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "resync_requests_pipeline_id_id_pk" PRIMARY KEY("pipeline_id","id")
);
--> statement-breakpoint
ALTER TABLE "dead_letter_events" ADD CONSTRAINT "dead_letter_events_pipeline" FOREIGN KEY ("pipeline_id","instance") REFERENCES "public"."pipelines"("id","instance") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "debezium_offsets" ADD CONSTRAINT "debezium_offsets_pipeline" FOREIGN KEY ("pipeline_id","instance") REFERENCES "public"."pipelines"("id","instance") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "pipeline_events" ADD CONSTRAINT "pipeline_events_pipeline" FOREIGN KEY ("pipeline_id","instance") REFERENCES "public"."pipelines"("id","instance") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "pipelines" ADD CONSTRAINT "pipelines_owner_nodes_session_fk" FOREIGN KEY ("owner") REFERENCES "public"."nodes"("session") ON DELETE set null ON UPDATE cascade;--> statement-breakpoint
ALTER TABLE "resync_requests" ADD CONSTRAINT "resync_requests_pipeline" FOREIGN KEY ("pipeline_id","instance") REFERENCES "public"."pipelines"("id","instance") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "dead_letter_events_status" ON "dead_letter_events" USING btree ("pipeline_id","status","id");