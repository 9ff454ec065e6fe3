id: search
source:
  url: ${SHOP}
  tables: [public.products]
destination:
  url: ${INDEX}/changes
  format: plain
  headers:
    Authorization: Bearer ${HOOK_TOKEN}
