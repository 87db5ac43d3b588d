outbox_add_component(config configuration.cpp document.cpp files.cpp options.cpp section.cpp)
