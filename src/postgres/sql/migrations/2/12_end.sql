UPDATE @schema@.state SET version = 2;
