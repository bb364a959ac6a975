# The engine and its test driver under AddressSanitizer and UndefinedBehaviorSanitizer.
CSRC := ../../csrc
BUILD := ../../build/native
FLAGS := -std=c++17 -O1 -g1 -fopenmp -fsanitize=address,undefined -fno-sanitize-recover=all \
         -D_GLIBCXX_ASSERTIONS -Wall -Wextra -Werror -I$(CSRC) -MMD -MP
OBJECTS := $(patsubst $(CSRC)/%.cpp,$(BUILD)/%.o,$(shell find $(CSRC)/cpu $(CSRC)/core -name '*.cpp'))

all: $(BUILD)/emulator.so $(BUILD)/driver

$(BUILD)/emulator.so: $(CSRC)/cuda/backend.cu
	mkdir -p $(@D)
	$(CXX) $(FLAGS) -I../support/emulator -shared -fPIC -x c++ $< -o $@

$(BUILD)/driver: $(OBJECTS) $(BUILD)/driver.o
	$(CXX) $(FLAGS) $^ -ldl -o $@

$(BUILD)/driver.o: driver.cpp
	$(CXX) $(FLAGS) -c $< -o $@

$(BUILD)/%.o: $(CSRC)/%.cpp
	mkdir -p $(@D)
	$(CXX) $(FLAGS) -c $< -o $@

-include $(wildcard $(BUILD)/*.d $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
