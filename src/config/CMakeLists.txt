outbox_add_component(config configuration.cpp document.cpp section.cpp)
