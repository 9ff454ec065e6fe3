-- case: a column that is dropped and added again is another column
-- phase: setup
create table same (id int primary key, v text);
create table other (id int primary key, v text, w int);
create table shifted (id int primary key, a text, b text);
create table passing (id int primary key, v int);
insert into same values (1, 'old'), (2, 'old');
insert into other values (1, 'old', 1);
insert into shifted values (1, 'a', 'b');
insert into passing values (1, 1);
-- phase: changes
begin;
insert into same values (3, 'old');
alter table same drop v, add v text;
insert into same values (4, 'new');
alter table other drop v, add v int default 7;
insert into other values (2, 2, 2);
alter table shifted drop a;
alter table shifted rename b to a;
alter table shifted add b text;
insert into shifted values (2, 'a2', 'b2');
commit;
alter table passing add tmp int;
update passing set tmp = 5;
alter table passing drop tmp;
alter table passing add tmp int;
insert into passing values (2, 2, 2);
