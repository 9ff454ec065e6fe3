-- case: types that few tables have, with and without a key
-- phase: setup
create domain positive as int not null check (value > 0);
create domain positives as positive[];
create type span as range (subtype = text, collation = "C");
create table t (id int primary key, m money, x xml, b bit(3), vb varbit, tv tsvector, tq tsquery, c "char", n name, o oid,
  rc regclass, rt regtype, rp regprocedure, cfg regconfig, l pg_lsn, i inet, mac macaddr8, jp jsonpath, bx box, pa path, ci circle,
  ps positive[], pp positives, s span, sm span_multirange, iv int2vector, xi xid8, td tid, snap pg_snapshot, low int[], bp bpchar, ym interval year to month);
create table bare (like t);
alter table bare replica identity full;
insert into t values (1, -92233720368547758.08, 'text <a b="1"/> more', '101', '', 'a:1A ''b c'':2', 'a & !b:*', '\377', 'n', 4294967295,
  't', 'positive', 'lower(text)', 'english', '1/2', '::1/64', '08:00:2b:01:02:03:04:05', '$.a[*] ? (@ > 1)', '(1,1),(0.1,0.2)', '[(0,0),(1,1)]', '<(0,0),1>',
  '{1,2}', '{3}', '["a b","c""")', '{[a,b),[x,)}', '1 2', '99', '(1,2)', '10:20:14', '[-2:-1][3:3]={{1},{2}}', 'pad  ', '1-2');
insert into bare select * from t;
-- phase: changes
insert into t (id, c, x, tv) values (2, '', '<?xml version="1.0" standalone="yes"?><a/>', '');
update t set id = 3, m = 0.01 where id = 1;
insert into bare select * from t;
delete from bare where id = 1;
update bare set c = '\' where id = 2;
