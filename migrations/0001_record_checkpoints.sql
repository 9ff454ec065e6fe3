CREATE TABLE "record_tables" (
	"pipeline_id" text NOT NULL,
	"instance" text NOT NULL,
	"table_id" text NOT NULL,
	"state" json,
	"target" json,
	"event_count" bigint DEFAULT 0 NOT NULL,
	CONSTRAINT "record_tables_pipeline_id_table_id_pk" PRIMARY KEY("pipeline_id","table_id")
);
--> statement-breakpoint
ALTER TABLE "debezium_offsets" ADD COLUMN "checkpoint" json;--> statement-breakpoint
ALTER TABLE "record_tables" ADD CONSTRAINT "record_tables_pipeline" FOREIGN KEY ("pipeline_id","instance") REFERENCES "public"."pipelines"("id","instance") ON DELETE cascade ON UPDATE no action;