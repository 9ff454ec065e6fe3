-- case: generated columns that the destination cannot compute
-- phase: setup
create function shout(text) returns text immutable language sql as 'select upper($1)';
create domain short as varchar(3);
create table t (id int primary key, v text, loud text generated always as (shout(v)) stored);
create table bare (v text, loud text generated always as (shout(v)) stored);
create table casts (id int primary key, v text, s text generated always as (v::short) stored);
create table own (id int primary key, origin oid generated always as (tableoid) stored);
alter table bare replica identity full;
insert into t values (1, 'a'), (2, 'b'), (3, 'c');
insert into casts values (1, 'abcdef');
insert into own values (1);
-- phase: changes
insert into t values (4, 'd');
update t set id = 10, v = 'moved' where id = 1;
update t set v = 'z' where id = 2;
delete from t where id = 3;
insert into bare values ('a'), ('a');
insert into casts values (2, 'uvwxyz');
insert into own values (2);
