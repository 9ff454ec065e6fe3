-- case: types change back and forth, in keys too, and old values do not fit the new types
-- phase: setup
create table t (id int primary key, v text, n numeric, at timestamp);
insert into t values (1, 'one', 1.55, '2020-01-01 10:00'), (2, 'three', 2, null);
create table k (id text primary key, v int);
insert into k values ('a', 1), ('bb', 2);
create table scaled (id numeric primary key, v int);
insert into scaled values (1.50, 1), (2.00, 2);
-- phase: changes
alter table t alter v type int using length(v), alter n type int;
insert into t values (3, 3, 3, now());
alter table t alter v type text using 'n' || v, alter at type timestamptz;
insert into t values (4, 'four', 4, now());
alter table k alter id type uuid using md5(id)::uuid;
insert into k values (gen_random_uuid(), 3);
alter table scaled alter id type numeric using trim_scale(id);
