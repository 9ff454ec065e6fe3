-- case: a type is replaced by another of the same name, as migrations do to drop a label
-- phase: setup
create type status as enum ('new', 'old', 'done');
create domain code as int;
create type shape as (w int, h int);
create type kind as enum ('1');
create table t (id int primary key, s status, c code, p shape, k kind);
create table u (id int primary key, c code[]);
insert into t values (1, 'old', 1, '(1,2)', '1'), (2, 'done', 2, null, null);
insert into u values (1, '{1}');
create table level (id int primary key);
create type size as (n int);
create table sized (s size);
-- phase: changes
drop table sized;
begin;
alter type status rename to status_old;
create type status as enum ('done', 'new', 'archived');
alter table t alter s type status using replace(s::text, 'old', 'archived')::status;
drop type status_old;
alter domain code rename to code_old;
create domain code as text;
alter table t alter c type code using 'c' || c;
alter table u alter c type code[] using '{x}';
drop domain code_old;
drop type shape, kind cascade;
create type shape as (label text);
create domain kind as date;
alter table t add p shape, add k kind;
commit;
insert into t values (3, 'archived', 'text', '(round)', '2020-01-01');
drop table level;
create type level as enum ('low');
drop type size;
create table size (id int primary key, l level);
insert into size values (1, 'low');
