-- case: a table gains, loses and changes its key
-- phase: setup
create table gains (id int, v text);
create table loses (id int primary key, v text);
create table widens (a int primary key, b int not null);
create table moves (a int primary key, b int not null);
insert into gains values (1, 'a'), (1, 'b');
insert into loses values (1, 'a'), (2, 'b');
insert into widens values (1, 1), (2, 1);
insert into moves values (1, 7), (2, 7);
-- phase: changes
delete from gains where v = 'b';
alter table gains add primary key (id);
update gains set v = 'c';
alter table loses drop constraint loses_pkey, replica identity full;
insert into loses values (1, 'a'), (1, 'z');
delete from loses where id = 2;
alter table widens drop constraint widens_pkey, add primary key (a, b);
insert into widens values (1, 2);
delete from widens where (a, b) = (1, 1);
update moves set b = a + 10;
alter table moves drop constraint moves_pkey, add primary key (b);
update moves set a = 1;
