def when_imported(_):
    return lambda hook: hook
