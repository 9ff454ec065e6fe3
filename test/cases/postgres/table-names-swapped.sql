-- case: tables trade names, and one takes the name of a dropped one
-- phase: setup
create table a (id int primary key, v text);
create table b (k text primary key, n int, m int);
create table live (id int primary key, v text);
insert into a values (1, 'a');
insert into b values ('b', 1, 2);
insert into live values (1, 'old'), (2, 'old');
-- phase: changes
begin;
alter table a rename to tmp;
alter table b rename to a;
alter table tmp rename to b;
insert into a values ('c', 3, 4);
insert into b values (2, 'b');
commit;
create table live_new (like live including all);
insert into live_new values (2, 'new'), (3, 'new');
begin;
alter table live rename to live_old;
alter table live_new rename to live;
commit;
update live set v = 'newer' where id = 3;
insert into live_old values (9, 'late');
