from opencli_nb.service.process import serve_on_demand

serve_on_demand()
