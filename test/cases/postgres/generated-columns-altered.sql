-- case: generated columns are added, dropped and made plain, and their inputs renamed
-- phase: setup
create table t (id int primary key, w int, twice int generated always as (w * 2) stored);
create table docs (id int primary key, body text, words tsvector generated always as (to_tsvector('english', body)) stored);
create table plain (id int primary key, g int generated always as (id + 1) stored);
insert into t values (1, 1);
insert into docs values (1, 'The quick foxes');
insert into plain values (1);
-- phase: changes
alter table t add thrice int generated always as (w * 3) stored;
insert into t values (2, 2);
alter table t rename w to width;
insert into t values (3, 3);
alter table t drop twice;
alter table t add twice int generated always as (width + width + 1) stored;
insert into t values (4, 4);
alter table docs rename body to content;
update docs set content = 'Lazy dogs';
-- Postgres 14 cannot retype a column whose expression names a text search configuration, so there it is dropped.
do $$ begin if current_setting('server_version_num')::int < 150000 then alter table docs drop words; else alter table docs alter words type text; end if; end $$;
alter table plain alter g drop expression;
insert into plain values (2, 50);
