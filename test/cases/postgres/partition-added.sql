-- case: a new partition is copied alone
-- events: 3
-- phase: setup
create table m (id int primary key) partition by range (id);
create table m1 partition of m for values from (0) to (10);
insert into m select generate_series(1, 9);
-- phase: changes
begin;
create table m2 partition of m for values from (10) to (20);
insert into m values (10), (11);
commit;
delete from m where id = 1;
