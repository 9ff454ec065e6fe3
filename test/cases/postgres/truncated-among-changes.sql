-- case: truncates come between schema changes, and cascade
-- phase: setup
create table parents (id int primary key);
create table children (id int primary key, parent int references parents);
create table base (id int primary key);
create table heir (extra text, primary key (id)) inherits (base);
insert into parents values (1);
insert into children values (1, 1);
insert into base values (1);
insert into heir values (1, 'x');
create unlogged table scratch (id int primary key);
insert into scratch values (1);
-- phase: changes
begin;
alter table parents add v text default 'old';
truncate parents cascade;
insert into parents values (2, 'new');
commit;
truncate only base;
alter table base add note text default 'n';
alter table base rename id to key;
insert into heir values (2, 'y', 'm');
alter table heir no inherit base;
alter table scratch set logged;
insert into scratch values (2);
