-- case: the root has no key, and each partition an identity of its own
-- phase: setup
create table m (id int not null, zone int, code text not null) partition by list (zone);
create table m1 partition of m (primary key (id)) for values in (1);
create table m2 partition of m for values in (2);
create table m3 partition of m for values in (3);
alter table m2 replica identity full;
create table k (id int, zone int, code text not null, primary key (id, zone)) partition by list (zone);
create table k1 partition of k for values in (1);
create unique index k1_code on k1 (code);
alter table k1 replica identity using index k1_code;
insert into m values (1, 1, 'a'), (2, 1, 'b'), (1, 2, 'a'), (1, 2, 'a'), (1, 3, 'a');
insert into k values (1, 1, 'a'), (2, 1, 'b');
-- phase: changes
insert into m values (3, 1, 'c'), (2, 3, 'b');
update m set code = 'z' where zone = 1 and id = 1;
update m set zone = 2 where zone = 1 and id = 2;
update m set code = 'y' where zone = 2;
update k set id = 5 where id = 1;
delete from k where id = 2;
