-- case: a generated column is the key, or part of it
-- phase: setup
create table whole (v text, k text generated always as (lower(v)) stored primary key, n int);
create table part (a int, b int, c int generated always as (b * 2) stored, primary key (a, c));
insert into whole (v, n) values ('A', 1), ('B', 2), ('C', 3);
insert into part values (1, 1), (1, 2);
-- phase: changes
insert into whole (v, n) values ('D', 4);
update whole set n = 10 where k = 'a';
update whole set v = 'X' where k = 'b';
delete from whole where k = 'c';
update part set b = 5 where b = 1;
delete from part where b = 2;
