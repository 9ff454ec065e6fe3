-- case: a new column is filled, and takes the place of the old one, which was the key
-- phase: setup
create table t (id int primary key, v text);
insert into t values (1, 'a'), (2, 'b');
-- phase: changes
alter table t add new_id bigint;
update t set new_id = id + 100;
begin;
alter table t drop id;
alter table t rename new_id to id;
alter table t add primary key (id);
commit;
update t set v = 'c' where id = 101;
alter table t add n serial, add m int generated always as identity;
insert into t (v, id) values ('d', 5);
