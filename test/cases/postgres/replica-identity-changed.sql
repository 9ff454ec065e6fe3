-- case: the replica identity moves between the key, an index and the whole row
-- phase: setup
create table t (id int primary key, code text not null unique, v text);
create table back (id int primary key, code text not null unique);
create table bare (id int, v text);
insert into t values (1, 'a', 'x'), (2, 'b', 'y'), (3, 'c', 'z');
insert into back values (1, 'a'), (2, 'b');
insert into bare values (1, 'a'), (2, 'b');
-- phase: changes
alter table t replica identity full;
update t set id = 10 where id = 1;
alter table t replica identity using index t_code_key;
update t set id = 20 where id = 2;
delete from t where id = 3;
alter table back replica identity using index back_code_key;
update back set id = 5 where id = 1;
alter table back replica identity default;
update back set code = 'z' where id = 2;
alter table bare replica identity full;
update bare set v = 'c' where id = 1;
