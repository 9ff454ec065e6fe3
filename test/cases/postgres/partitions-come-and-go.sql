-- case: partitions are added, attached, detached and dropped, on two levels
-- phase: setup
create table m (id int, zone text, v text, primary key (id, zone)) partition by list (zone);
create table m_a partition of m for values in ('a') partition by hash (id);
create table m_a0 partition of m_a for values with (modulus 2, remainder 0);
create table m_a1 partition of m_a for values with (modulus 2, remainder 1);
create table m_b partition of m for values in ('b');
create table m_c partition of m for values in ('c');
create table outside (v text, zone text, id int, primary key (id, zone));
create table grows (id int primary key) partition by range (id);
insert into m select n, z, 'v' from generate_series(1, 4) n, unnest('{a,b,c}'::text[]) z;
insert into outside values ('out', 'o', 1);
-- phase: changes
create table m_d partition of m default;
update m set zone = 'd' where id = 1 and zone = 'a';
alter table m attach partition outside for values in ('o');
insert into m values (2, 'o', 'in');
alter table m detach partition m_b;
update m_b set v = 'alone';
drop table m_c;
insert into m values (1, 'c', 'default now');
create table grows_1 partition of grows for values from (0) to (10);
insert into grows values (1);
