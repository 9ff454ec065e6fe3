-- case: virtual columns, and expressions that are replaced
-- since: 18
-- phase: setup
create table t (id int primary key, w int, v int generated always as (w + 1) virtual, s int generated always as (w * 2) stored);
create table bare (w int, s int generated always as (w * 2) stored);
alter table bare replica identity full;
insert into t values (1, 1), (2, 2);
insert into bare values (1), (1), (2);
-- phase: changes
update t set w = 5 where id = 1;
alter table t alter s set expression as (w * 3);
insert into t values (3, 3);
alter table t add later text generated always as ('w' || w::text) virtual;
insert into t values (4, 4);
update bare set w = 7 where w = 1;
