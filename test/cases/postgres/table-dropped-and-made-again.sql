-- case: a table of the same name has other columns, types and keys
-- phase: setup
create table same (id int primary key, v text);
create table other (id int primary key, v text, g int generated always as (id * 2) stored);
create table keyless (id int primary key);
create table heir (id int primary key, v int);
create table replaced (id int primary key, v text);
insert into same values (1, 'old'), (2, 'old');
insert into other values (1, 'old'), (2, 'old');
insert into keyless values (1), (2);
insert into heir values (5, 5);
insert into replaced values (1, 'old');
-- phase: changes
insert into same values (3, 'old');
drop table same, other, keyless, replaced;
create table same (id int primary key, v text);
insert into same values (2, 'new');
create table other (v int, code text primary key, id date, g text);
insert into other values (1, 'x', '2020-01-01', 'g');
create table keyless (id int);
insert into keyless values (1), (1), (null);
alter table heir rename to replaced;
insert into replaced values (6, 6);
