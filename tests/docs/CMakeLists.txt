plait_pytest(docs . -o "pythonpath=client/python tests/service")
