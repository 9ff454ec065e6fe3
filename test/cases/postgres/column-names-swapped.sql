-- case: columns that trade names keep their values, also in partitions
-- phase: setup
create table t (id int primary key, a text, b text);
create table p (id int primary key, a text, b text) partition by range (id);
create table p1 partition of p for values from (0) to (10);
create table p2 (b text, junk int, a text, id int not null);
alter table p2 drop junk;
alter table p attach partition p2 for values from (10) to (20);
insert into t values (1, 'a', 'b');
insert into p values (1, 'a', 'b'), (11, 'a', 'b');
-- phase: changes
insert into p values (3, 'a3', 'b3'), (13, 'a3', 'b3');
begin;
alter table t rename a to x;
insert into t values (2, 'a2', 'b2');
alter table t rename b to a;
alter table t rename x to b;
insert into t values (3, 'a3', 'b3');
alter table p rename a to x;
alter table p rename b to a;
alter table p rename x to b;
insert into p values (2, 'a2', 'b2'), (12, 'a2', 'b2');
commit;
alter table p add c int default 3;
insert into p values (4, 'a4', 'b4', 4), (14, 'a4', 'b4', 4);
