-- case: tables and their types move with a renamed schema, or on their own
-- phase: setup
create schema app;
create type app.mood as enum ('ok');
create domain app.code as varchar(4);
create type app.span as range (subtype = float8);
create type app.pair as (m app.mood, c app.code);
create table app.t (id int primary key, m app.mood, c app.code[], s app.span, ms app.span_multirange, p app.pair);
create table mover (id int primary key);
insert into app.t values (1, 'ok', '{a}', '[1,2)', '{[1,2)}', '(ok,b)');
insert into mover values (1);
-- phase: changes
alter schema app rename to core;
alter type core.mood add value 'new';
alter table core.t add m2 core.mood default 'ok';
insert into core.t values (2, 'new', '{b}', 'empty', '{}', '(new,)', 'new');
create schema app;
alter table mover set schema app;
insert into app.mover values (2);
create table app.t (id text primary key);
insert into app.t values ('fresh');
