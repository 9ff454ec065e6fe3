CREATE TABLE "staged_dead_letters" (
	"pipeline_id" text NOT NULL,
	"instance" text NOT NULL,
	"id" bigint NOT NULL,
	"revision" bigint NOT NULL,
	"table_name" text NOT NULL,
	"status" text NOT NULL,
	"replay_count" integer NOT NULL,
	"letter" json NOT NULL,
	"bytes" integer,
	"staged_by" bigint NOT NULL,
	CONSTRAINT "staged_dead_letters_pipeline_id_staged_by_id_pk" PRIMARY KEY("pipeline_id","staged_by","id")
);
--> statement-breakpoint
ALTER TABLE "dead_letter_events" ADD COLUMN "bytes" integer;--> statement-breakpoint
ALTER TABLE "staged_dead_letters" ADD CONSTRAINT "staged_dead_letters_pipeline" FOREIGN KEY ("pipeline_id","instance") REFERENCES "public"."pipelines"("id","instance") ON DELETE cascade ON UPDATE no action;