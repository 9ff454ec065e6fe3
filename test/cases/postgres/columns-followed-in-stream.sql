-- case: added, renamed, dropped and widened columns need no new copy
-- events: 7
-- phase: setup
create table t (id int primary key, a text, b varchar(5), c int);
insert into t values (1, 'a', 'b', 1), (2, 'a', 'b', 2), (3, null, null, null);
create table u (id int primary key, gone text, kept text);
insert into u values (1, 'g', 'k'), (2, 'g', 'k');
create table packed (id int primary key);
insert into packed values (1), (2);
-- phase: changes
update t set a = 'before' where id = 1;
alter table t add d text[] default '{x,"y z",NULL}', add e jsonb not null default '{"k": "it''s \\"}';
insert into t (id) values (4);
alter table t rename a to renamed;
update t set renamed = 'after' where id = 2;
alter table t alter b type varchar(20);
insert into t (id, b) values (5, 'longer than five');
insert into u values (3, 'g', 'k');
alter table u drop gone;
insert into u values (4, 'k');
vacuum full packed;
cluster packed using packed_pkey;
delete from packed where id = 1;
