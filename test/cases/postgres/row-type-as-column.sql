-- case: a table's row type is another table's column type, and both change
-- phase: setup
create table audit (id int primary key);
create table people (id int primary key, name text);
alter table audit add was people, add several people[];
create view names as select name from people;
create table seen (id int primary key, n names);
insert into people values (1, 'Ann');
insert into audit select 1, p, array[p] from people p;
insert into seen values (1, '(Ann)');
-- phase: changes
alter table people add age int;
insert into audit values (2, '(2,Bo,30)', null);
create table pets (name text primary key);
alter table audit add pet pets;
insert into audit values (3, null, null, '(Rex)');
alter table people rename to persons;
insert into persons values (2, 'Bo', 30);
